/* Runs an image classifier, with an input "image" and an output "logits", on a black image. */
#include <shunt/shunt.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    static float pixels[3 * 224 * 224];
    const int64_t dims[] = {1, 3, 224, 224};
    const shunt_tensor image = {sizeof image, SHUNT_F32, 4, dims, .data = pixels}, *logits = NULL;
    shunt_model *model = NULL;
    shunt_session *session = NULL;

    if (shunt_model_load(NULL, argc > 1 ? argv[1] : "model.onnx", &model) ||
        shunt_session_create(model, &session) ||
        shunt_session_bind_input(session, "image", &image) || shunt_session_run(session) ||
        !(logits = shunt_session_output(session, "logits")))
        fprintf(stderr, "%s\n", shunt_error_message());
    else
        printf("class 0 scores %g\n", *(const float *)((char *)logits->data + logits->offset));
    shunt_session_destroy(session);
    shunt_model_destroy(model);
    return logits ? 0 : 1;
}
