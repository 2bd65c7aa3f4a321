/* Compares sentences by meaning, with a BERT-style sentence encoder such as all-MiniLM-L6-v2.
 * The tokeniser is WordPiece for English: it folds the case of ASCII letters only. */
#include <ctype.h>
#include <math.h>
#include <search.h>
#include <shunt/shunt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TOKENS = 256, LONGEST_WORD = 100, VOCABULARY_ROOM = 1 << 18 };

static _Noreturn void quit(const char *message)
{
    fprintf(stderr, "similarity: %s\n", message);
    exit(1);
}

static void check(shunt_status status)
{
    if (status != SHUNT_OK)
        quit(shunt_error_message());
}

/* Each line is a token, and its number is the token's id. */
static void read_vocabulary(const char *path)
{
    static int64_t ids[VOCABULARY_ROOM];
    FILE *file = fopen(path, "r");
    char line[256];

    if (!file || !hcreate(VOCABULARY_ROOM)) {
        perror(path);
        exit(1);
    }
    for (int64_t id = 0; fgets(line, sizeof line, file); id++) {
        const ENTRY entry = {strndup(line, strcspn(line, "\r\n")), &ids[id]};

        if (id == VOCABULARY_ROOM || !entry.key || !hsearch(entry, ENTER))
            quit("the vocabulary does not fit in memory");
        ids[id] = id;
    }
    fclose(file);
}

static int64_t find_token(const char *prefix, const char *text, size_t length)
{
    char key[LONGEST_WORD + sizeof "##"];

    snprintf(key, sizeof key, "%s%.*s", prefix, (int)length, text);

    const ENTRY *found = hsearch((ENTRY){key, NULL}, FIND);

    return found ? *(int64_t *)found->data : -1;
}

static void append(int64_t *tokens, int64_t *count, int64_t token)
{
    if (token < 0)
        quit("the vocabulary lacks [CLS], [SEP] or [UNK]");
    if (*count == MOST_TOKENS)
        quit("a sentence has more than 256 tokens");
    tokens[(*count)++] = token;
}

/* Takes the longest known piece again and again. A word that cannot be spelled is unknown. */
static void append_word(int64_t *tokens, int64_t *count, const char *word, size_t length)
{
    const int64_t first = *count;

    for (size_t at = 0, piece; at < length; at += piece) {
        const char *prefix = at ? "##" : "";

        for (piece = length > LONGEST_WORD ? 0 : length - at; piece > 0; piece--)
            if (find_token(prefix, word + at, piece) >= 0)
                break;
        if (piece == 0) {
            *count = first;
            append(tokens, count, find_token("[UNK]", "", 0));
            return;
        }
        append(tokens, count, find_token(prefix, word + at, piece));
    }
}

static int64_t tokenise(const char *sentence, int64_t *tokens)
{
    char *text = strdup(sentence);
    int64_t count = 0;

    if (!text)
        quit("out of memory");
    for (char *at = text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    append(tokens, &count, find_token("[CLS]", "", 0));
    for (const char *at = text; *at;) {
        size_t length = 0;

        while (isalnum((unsigned char)at[length]) || (unsigned char)at[length] > 127)
            length++;
        if (length || ispunct((unsigned char)*at))
            append_word(tokens, &count, at, length ? length : 1);
        at += length ? length : 1;
    }
    append(tokens, &count, find_token("[SEP]", "", 0));
    free(text);
    return count;
}

/* Returns the sum of the tokens' vectors, for the caller to free. */
static double *embed(shunt_session *session, const char *sentence, int64_t *width)
{
    static const char *const names[] = {"input_ids", "attention_mask", "token_type_ids"};
    int64_t inputs[3][MOST_TOKENS] = {{0}};
    const int64_t dims[] = {1, tokenise(sentence, inputs[0])};

    for (int64_t i = 0; i < dims[1]; i++)
        inputs[1][i] = 1;
    for (size_t i = 0; i < 3; i++) {
        const shunt_tensor input = {
            .size = sizeof input, .dtype = SHUNT_I64, .rank = 2, .dims = dims, .data = inputs[i]};

        check(shunt_session_bind_input(session, names[i], &input));
    }
    check(shunt_session_run(session));

    const shunt_tensor *states = shunt_session_output(session, "last_hidden_state");

    if (!states)
        quit(shunt_error_message());
    if (states->dtype != SHUNT_F32 || states->rank != 3)
        quit("last_hidden_state is not an f32 tensor of rank 3");
    *width = states->dims[2];

    const float *values = (const float *)((const char *)states->data + states->offset);
    double *sum = calloc((size_t)*width, sizeof *sum);

    if (!sum)
        quit("out of memory");
    for (int64_t i = 0; i < dims[1] * *width; i++)
        sum[i % *width] += values[i];
    return sum;
}

static double dot(const double *a, const double *b, int64_t width)
{
    double sum = 0;

    for (int64_t i = 0; i < width; i++)
        sum += a[i] * b[i];
    return sum;
}

int main(int argc, char **argv)
{
    shunt_context *context;
    shunt_model *model;
    shunt_session *session;
    int64_t width;

    if (argc < 5) {
        fputs("usage: similarity MODEL VOCABULARY SENTENCE OTHER-SENTENCE...\n", stderr);
        return 2;
    }
    read_vocabulary(argv[2]);
    check(shunt_context_create(NULL, 0, &context));
    check(shunt_context_set(context, "dispatch.io", "host"));
    check(shunt_model_load(context, argv[1], &model));
    check(shunt_session_create(model, &session));

    double *first = embed(session, argv[3], &width);

    printf("Cosine similarity to \"%s\"\n", argv[3]);
    for (int i = 4; i < argc; i++) {
        double *other = embed(session, argv[i], &width);
        const double lengths = sqrt(dot(first, first, width) * dot(other, other, width));

        printf("  %5.2f  %s\n", dot(first, other, width) / lengths, argv[i]);
        free(other);
    }
    free(first);
    shunt_session_destroy(session);
    shunt_model_destroy(model);
    shunt_context_destroy(context);
    return 0;
}
