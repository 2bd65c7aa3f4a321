# The small test models, for tests in shell.
. "$SHUNT_SOURCE/t/lib/tap.sh"

python=${PYTHON:-python3}
models=$SHUNT_BUILD/t/models/exported
export PYTHONDONTWRITEBYTECODE=1

# export_small_models: fills $models with a folder for each model and exporter, or skips the test.
export_small_models() {
    needs_plugin onnx
    "$python" -c 'import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec,
        ["torch", "torchvision", "transformers", "onnx", "onnxscript"])))' 2>/dev/null ||
        skip_all "PYTHON ($python) lacks torch, torchvision, transformers, onnx or onnxscript"

    # Tests run in parallel, so one exports while the others wait.
    zoo=$SHUNT_SOURCE/t/models/zoo.py
    mkdir -p "$models"
    (
        flock 9
        cmp -s "$zoo" "$models/made-by" && exit
        "$python" "$zoo" small --output "$models" --batch 2 --exporter torchscript \
            --exporter torchscript:14 --exporter dynamo >&2 && cp "$zoo" "$models/made-by"
    ) 9>"$models/lock" || exit 1
}

# match ARGUMENT...: runs match.py, which prints TAP.
match() {
    "$python" "$SHUNT_SOURCE/t/models/match.py" "$@"
}

# small_models_match BACKEND [OPTION]...: the whole of a test that runs match.py on the models.
# Every exporter's file runs on cpu. They lower alike, so one serves where kernels must be compiled.
small_models_match() {
    needs_device "$1"
    [ "$1" = cpu ] && exporter='*' || exporter=dynamo
    export_small_models
    match "$models"/*-$exporter/ --backend "$@"
}
