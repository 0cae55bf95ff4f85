// Runs an exported node classifier through ONNX Runtime's C API, and prints a row of scores a node.
//
//   predict MODEL WIDTH X [EDGES]
//
// X holds float32 [nodes, WIDTH] and EDGES int64 [2, edges], both raw, as numpy's tofile writes them.
// A fixed-graph file takes no EDGES.

#define _POSIX_C_SOURCE 200112L

#include <math.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>

static const OrtApi *ort;

static void require(int holds, const char *problem) {
  if (!holds) {
    fprintf(stderr, "Error: %s\n", problem);
    exit(2);
  }
}

static void check(OrtStatus *status) { require(!status, status ? ort->GetErrorMessage(status) : ""); }

static void *read_file(const char *path, size_t *bytes) {
  FILE *file = fopen(path, "rb");
  require(file && fseek(file, 0, SEEK_END) == 0, "an input file cannot be opened");
  *bytes = (size_t)ftell(file);
  rewind(file);
  void *contents = malloc(*bytes + 1);
  require(contents && fread(contents, 1, *bytes, file) == *bytes, "an input file cannot be read");
  fclose(file);
  return contents;
}

static OrtValue *tensor(void *data, size_t bytes, int64_t rows, int64_t columns,
                        ONNXTensorElementDataType type) {
  OrtMemoryInfo *memory;
  OrtValue *value;
  int64_t shape[] = {rows, columns};
  check(ort->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  check(ort->CreateTensorWithDataAsOrtValue(memory, data, bytes, shape, 2, type, &value));
  ort->ReleaseMemoryInfo(memory);
  return value;
}

int main(int argc, char **argv) {
  require(argc == 4 || argc == 5, "usage: predict MODEL WIDTH X [EDGES]");
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);

  // The file checks neither of these; see docs/contract.md.
  size_t bytes, width = strtoul(argv[2], NULL, 10);
  float *x = read_file(argv[3], &bytes);
  require(width && bytes && bytes % (width * sizeof *x) == 0, "X is not rows of WIDTH floats");
  int64_t nodes = bytes / sizeof *x / width;
  for (size_t i = 0; i < nodes * width; i++) require(isfinite(x[i]), "a feature is not finite");
  OrtValue *inputs[2] = {tensor(x, bytes, nodes, width, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT)};
  int64_t *ids = NULL;
  if (argc == 5) {
    ids = read_file(argv[4], &bytes);
    require(bytes % (2 * sizeof *ids) == 0, "EDGES is not two rows of int64");
    size_t count = bytes / sizeof *ids;
    for (size_t i = 0; i < count; i++) require(0 <= ids[i] && ids[i] < nodes, "an id is out of range");
    inputs[1] = tensor(ids, bytes, 2, count / 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64);
  }

  OrtEnv *environment;
  OrtSessionOptions *options;
  OrtSession *session;
  OrtValue *output = NULL;
  const char *input_names[] = {"x", "edge_index"}, *output_name = "output";
  setenv("ORT_DISABLE_TELEMETRY", "1", 0); // Unless the user has chosen.
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "predict", &environment));
  check(ort->CreateSessionOptions(&options));
  check(ort->CreateSession(environment, argv[1], options, &session));
  check(ort->Run(session, NULL, input_names, (const OrtValue *const *)inputs, argc - 3,
                 &output_name, 1, &output));

  OrtTensorTypeAndShapeInfo *shape;
  size_t size;
  float *scores;
  check(ort->GetTensorTypeAndShape(output, &shape));
  check(ort->GetTensorShapeElementCount(shape, &size));
  check(ort->GetTensorMutableData(output, (void **)&scores));
  for (size_t i = 0; i < size; i++) printf("%.9g%c", scores[i], (i + 1) % (size / nodes) ? ' ' : '\n');

  ort->ReleaseTensorTypeAndShapeInfo(shape);
  ort->ReleaseValue(output);
  for (int i = 0; i < argc - 3; i++) ort->ReleaseValue(inputs[i]);
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  ort->ReleaseEnv(environment);
  free(ids);
  free(x);
  return 0;
}
