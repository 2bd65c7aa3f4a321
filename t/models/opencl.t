#!/bin/sh
. "$SHUNT_SOURCE/t/models/small.sh"
small_models_match opencl
