/* A scoring service for any exported model: a line of tab-separated features in, a line of predictions out.
 * Fields are in model order, and an empty one is missing. Put it behind a pipe, inetd or a socket unit. */
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

static void answer(char *line)
{
    double row[MODEL_N_FEATURES], prediction[MODEL_PREDICTION_SIZE];
    line[strcspn(line, "\r\n")] = '\0';
    for (size_t feature = 0; feature < MODEL_N_FEATURES; feature++) {
        char *field = line, *end = line + strcspn(line, "\t");
        if ((*end == '\0') != (feature + 1 == MODEL_N_FEATURES)) {
            printf("error: expected %d fields\n", MODEL_N_FEATURES);
            return;
        }
        *end = '\0';
        line = end + 1;
        if (model_feature_is_text(feature)) {
            row[feature] = model_category_code(feature, field);
            continue;
        }
        row[feature] = *field ? strtod(field, &end) : NAN;
        if (*end) {
            printf("error: %s is not a number\n", model_feature_name(feature));
            return;
        }
    }
    model_predict_batch(row, 1, prediction);
    for (size_t i = 0; i < MODEL_PREDICTION_SIZE; i++)
        printf("%.17g%c", prediction[i], i + 1 < MODEL_PREDICTION_SIZE ? '\t' : '\n');
}

int main(void)
{
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0) {
        answer(line);
        fflush(stdout);
    }
    free(line);
    return 0;
}
