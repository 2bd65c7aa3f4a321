#!/bin/sh
. "$SHUNT_SOURCE/t/models/small.sh"
validated small_models_match vulkan
