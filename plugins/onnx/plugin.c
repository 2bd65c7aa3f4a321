/* The reader of ONNX models. */
#include "survey.h"
#include "walk.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define NEWEST_OPSET 29

/* Functions that call each other twice can make a small file stand for any number of nodes. */
#define NODES_PER_BYTE 64

static const shunt_host *plugin_host;

/* The format has no magic number, but writers put the IR version first. */
static int recognise(const shunt_source *source)
{
    const uint8_t *bytes = source->data;
    const char *suffix = source->path ? strrchr(source->path, '.') : NULL;

    if (source->bytes >= 2 && bytes[0] == (MODEL_IR_VERSION << 3 | VARINT) && bytes[1] < 0x80)
        return 50;
    return suffix && !strcmp(suffix, ".onnx") ? 10 : 0;
}

static void read_or_jump(struct onnx *onnx)
{
    int64_t opset = 0;
    const struct graph *graph = parse_model(onnx, &opset);

    if (opset > NEWEST_OPSET)
        onnx->host->log(onnx->scope, SHUNT_LOG_WARNING,
                        "the model's opset %" PRId64 " is read as opset %d, the newest known",
                        opset, NEWEST_OPSET);
    survey_ops(onnx, graph);
    onnx->main_graph = graph;
    translate_model(onnx, graph, opset);
}

/* Where the reading has stopped for an input's data, the host still needs the outputs' names. */
static void name_outputs(const struct onnx *onnx)
{
    char *cause = strdup(onnx->host->message());

    for (size_t i = 0; i < onnx->main_graph->outputs.count; i++)
        onnx->host->graph_output(onnx->graph, onnx->main_graph->outputs.at[i], NULL);
    if (cause)
        onnx->host->fail(onnx->status, "%s", cause);
    free(cause);
}

/* The state lives in the caller, as a jump leaves this function's own variables undefined. */
static shunt_status try_reading(struct onnx *onnx)
{
    if (setjmp(onnx->failure))
        return onnx->status;
    read_or_jump(onnx);
    return onnx->host->graph_status(onnx->graph);
}

static shunt_status read_model(const shunt_scope *scope, const shunt_source *source,
                               shunt_graph *graph)
{
    struct onnx onnx = {.host = plugin_host,
                        .scope = scope,
                        .source = source,
                        .graph = graph,
                        .nodes_allowed = (uint64_t)source->bytes * NODES_PER_BYTE};
    const shunt_status status = try_reading(&onnx);

    if (onnx.status && onnx.main_graph)
        name_outputs(&onnx);
    release_allocations(&onnx);
    return status;
}

const shunt_plugin *shunt_plugin_entry(const shunt_host *host)
{
    static const shunt_reader reader = {
        .size = sizeof reader, .recognise = recognise, .read = read_model};
    static const shunt_plugin plugin = {.size = sizeof plugin,
                                        .abi = SHUNT_PLUGIN_ABI,
                                        .name = "onnx",
                                        .description = "Reads ONNX models",
                                        .reader = &reader};

    plugin_host = host;
    return &plugin;
}
