/* The plan as a Graphviz graph: a box for each node, a cluster for each segment. */
#include "command.h"

#include <stdio.h>

#define COLOURS 9 /* in Graphviz's scheme pastel19 */

/* Vertices are named after the tensors that they make, so an edge needs only a tensor's id. */
struct drawing {
    json_t *makers;  /* by tensor: its vertex */
    json_t *read;    /* the tensors that some node reads */
    json_t *colours; /* by backend and device */
    json_t *copies;  /* by tensor and destination: a description */
};

static const char *label(const char *raw)
{
    return escaped(raw, "\\\"");
}

static const char *key_of(const shunt_edge_report *edge)
{
    return text("t%zu", edge->id);
}

static void draw_node(struct drawing *drawing, const shunt_node_report *node)
{
    const char *vertex = key_of(*node->outputs);

    printf("    %s [label=\"%s", vertex, label(node->op));
    if (*node->name)
        printf("\\n%s", label(node->name));
    for (const shunt_refusal_report *const *refusal = node->refusals; *refusal; refusal++)
        printf("\\nrefused by %s: %s", label((*refusal)->backend), label((*refusal)->reason));
    puts("\"];");
    for (const shunt_edge_report *const *output = node->outputs; *output; output++)
        json_object_set_new(drawing->makers, key_of(*output), json_string(vertex));
}

static void draw_cluster(struct drawing *drawing, size_t number,
                         const shunt_segment_report *segment)
{
    const char *place = label(text("%s on %s", segment->backend, segment->device));

    if (!json_object_get(drawing->colours, place))
        json_tally(drawing->colours, place,
                   (double)((json_object_size(drawing->colours) + 1) % COLOURS + 1));
    printf("  subgraph cluster_%zu {\n    label=\"segment %zu: %s\";\n", number, number, place);
    printf("    style=filled;\n    fillcolor=\"/pastel19/%.0f\";\n",
           json_number_value(json_object_get(drawing->colours, place)));
    for (const shunt_node_report *const *node = segment->nodes; *node; node++)
        draw_node(drawing, *node);
    puts("  }");
}

/* An input or output of the model. */
static void draw_port(const char *vertex, const shunt_edge_report *edge)
{
    printf("  %s [shape=ellipse, label=\"%s\"];\n", vertex, label(edge->name));
}

static void draw_edge(struct drawing *drawing, const shunt_edge_report *edge, const char *vertex,
                      const char *device)
{
    const char *key = key_of(edge);
    const json_t *copy = json_object_get(drawing->copies, text("%s %s", key, label(device)));

    if (!json_object_get(drawing->makers, key)) {
        draw_port(key, edge);
        json_object_set_new(drawing->makers, key, json_string(key));
    }
    json_tally(drawing->read, key, 1);
    printf("  %s -> %s [label=\"%s%s", json_string_value(json_object_get(drawing->makers, key)),
           vertex, shunt_dtype_name(edge->dtype), label(edge->shape));
    if (copy)
        printf("\\n%s\", color=red, fontcolor=red];\n", json_string_value(copy));
    else
        puts("\"];");
}

static void draw_edges(struct drawing *drawing, const shunt_segment_report *segment)
{
    for (const shunt_node_report *const *node = segment->nodes; *node; node++)
        for (const shunt_edge_report *const *input = (*node)->inputs; *input; input++)
            if (!(*input)->constant)
                draw_edge(drawing, *input, key_of(*(*node)->outputs), segment->device);
}

static void draw_results(struct drawing *drawing, const shunt_segment_report *segment)
{
    for (const shunt_edge_report *const *output = segment->outputs; *output; output++) {
        const char *vertex = text("result%zu", (*output)->id);

        if (json_object_get(drawing->read, key_of(*output)))
            continue;
        draw_port(vertex, *output);
        draw_edge(drawing, *output, vertex, "cpu");
    }
}

void print_dot(const shunt_report *plan)
{
    struct drawing drawing = {json_object(), json_object(), json_object(), json_object()};

    for (const shunt_copy_report *const *copy = plan->copies; *copy; copy++)
        json_object_set_new(drawing.copies,
                            text("%s %s", key_of((*copy)->tensor), label((*copy)->to)),
                            json_sprintf("copy %s from %s to %s", bytes_text((*copy)->bytes),
                                         label((*copy)->from), label((*copy)->to)));
    puts(
        "digraph plan {\n  graph [fontname=Helvetica];\n  edge [fontname=Helvetica, fontsize=10];\n"
        "  node [fontname=Helvetica, shape=box, style=filled, fillcolor=white];");
    for (size_t i = 0; plan->segments[i]; i++)
        draw_cluster(&drawing, i, plan->segments[i]);
    for (size_t i = 0; plan->segments[i]; i++)
        draw_edges(&drawing, plan->segments[i]);
    for (size_t i = 0; plan->segments[i]; i++)
        draw_results(&drawing, plan->segments[i]);
    puts("}");
    json_decref(drawing.makers);
    json_decref(drawing.read);
    json_decref(drawing.colours);
    json_decref(drawing.copies);
}
