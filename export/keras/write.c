// Writes the .h5 container. It is built in memory, since HDF5 cannot close a file on a full disk,
// and then crashes at exit.
#include "export/keras/file.h"

#include <hdf5.h>

// Keras splits a longer list over several attributes, since each must fit in 64 KiB.
enum { NAMES_PER_ATTRIBUTE = 2048 };

pthread_mutex_t keras_hdf5_mutex = PTHREAD_MUTEX_INITIALIZER;

typedef struct {
    const KerasFile *file;
    const char *model_config, *training_config;
    const Provenance *provenance;
    const char **layer_names, **weight_names; // the second has MAX_PARAMS for each layer
} Contents;

typedef struct {
    void *bytes;
    size_t size;
} Image;

// One string if `count` is negative.
static bool write_strings(hid_t owner, const char *name, const char *const *strings, int count) {
    hid_t type = H5Tcopy(H5T_C_S1);
    hid_t space =
        count < 0 ? H5Screate(H5S_SCALAR) : H5Screate_simple(1, &(hsize_t){(hsize_t)count}, NULL);
    H5Tset_size(type, H5T_VARIABLE);
    H5Tset_cset(type, H5T_CSET_UTF8);
    hid_t attribute = H5Acreate2(owner, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    bool written = attribute >= 0 && (count == 0 || H5Awrite(attribute, type, strings) >= 0);
    H5Aclose(attribute);
    H5Sclose(space);
    H5Tclose(type);
    return written;
}

static bool write_string(hid_t owner, const char *name, const char *string) {
    return write_strings(owner, name, &string, -1);
}

static bool write_layer_names(hid_t group, const char *const *names, size_t count) {
    if (count <= NAMES_PER_ATTRIBUTE)
        return write_strings(group, "layer_names", names, (int)count);
    bool written = true;
    for (size_t first = 0; first < count; first += NAMES_PER_ATTRIBUTE) {
        char name[40];
        snprintf(name, sizeof name, "layer_names%zu", first / NAMES_PER_ATTRIBUTE);
        written &=
            write_strings(group, name, names + first, (int)MIN(count - first, NAMES_PER_ATTRIBUTE));
    }
    return written;
}

static bool write_dataset(hid_t group, const char *name, const Param *param) {
    hsize_t dims[MAX_RANK];
    for (int axis = 0; axis < param->shape.rank; axis++)
        dims[axis] = (hsize_t)param->shape.dims[axis];
    hid_t space = H5Screate_simple(param->shape.rank, dims, NULL);
    hid_t links = H5Pcreate(H5P_LINK_CREATE), creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_create_intermediate_group(links, true);
    H5Pset_obj_track_times(creation, false); // the same model gives the same bytes
    hid_t dataset = H5Dcreate2(group, name, H5T_IEEE_F32LE, space, links, creation, H5P_DEFAULT);
    bool written =
        H5Dwrite(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, param->values) >= 0;
    written &= H5Dclose(dataset) >= 0;
    H5Pclose(creation);
    H5Pclose(links);
    H5Sclose(space);
    return written;
}

static bool write_layer(hid_t parent, const KerasWeights *weights, const char *const *names) {
    hid_t group = H5Gcreate2(parent, weights->layer, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    bool written = write_strings(group, "weight_names", names, (int)weights->count);
    for (size_t i = 0; written && i < weights->count; i++)
        written = write_dataset(group, names[i], &weights->values[i]);
    H5Gclose(group);
    return written;
}

static bool write_dialect(hid_t owner) {
    return write_string(owner, "keras_version", "2.15.0") &&
           write_string(owner, "backend", "tensorflow");
}

static bool write_contents(hid_t root, const Contents *contents) {
    const KerasFile *file = contents->file;
    bool written = write_dialect(root) &&
                   write_string(root, "model_config", contents->model_config) &&
                   write_string(root, "training_config", contents->training_config);
    for (const Provenance *entry = contents->provenance; written && entry->key; entry++)
        written = write_string(root, entry->key, entry->value);
    hid_t group = H5Gcreate2(root, "model_weights", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    written = written && write_dialect(group) &&
              write_layer_names(group, contents->layer_names, file->weights.count);
    for (size_t i = 0; written && i < file->weights.count; i++)
        written =
            write_layer(group, &file->weights.items[i], contents->weight_names + i * MAX_PARAMS);
    H5Gclose(group);
    return written;
}

// The image is malloc's, since nothing may unwind while HDF5 has the file open.
static Image build_image(const char *name, const Contents *contents, size_t expected_size) {
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_core(access, expected_size, false);
    hid_t root = H5Fcreate(name, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    H5Pclose(access);
    Image image = {0};
    if (root >= 0 && write_contents(root, contents) && H5Fflush(root, H5F_SCOPE_LOCAL) >= 0) {
        ssize_t size = H5Fget_file_image(root, NULL, 0);
        image = (Image){size > 0 ? malloc((size_t)size) : NULL, (size_t)size};
        if (image.bytes && H5Fget_file_image(root, image.bytes, image.size) != size) {
            free(image.bytes);
            image.bytes = NULL;
        }
    }
    H5Fclose(root);
    return image;
}

static void write_image(FILE *file, const void *contents) {
    const Image *image = contents;
    fwrite(image->bytes, 1, image->size, file);
}

Status keras_write(Arena *scratch, const KerasFile *file, const char *training_config,
                   const Provenance *provenance, const char *path) {
    Job *job = arena_job(scratch);
    char *config = json_dumps(file->config, JSON_COMPACT | JSON_REAL_PRECISION(9));
    json_require(scratch, config);
    arena_defer(scratch, free, config);
    Contents contents = {file,
                         config,
                         training_config,
                         provenance,
                         NEW_ARRAY(scratch, const char *, file->weights.count),
                         NEW_ARRAY(scratch, const char *, file->weights.count *MAX_PARAMS)};
    size_t size = strlen(config) + (1 << 16);
    for (size_t i = 0; i < file->weights.count; i++) {
        const KerasWeights *weights = &file->weights.items[i];
        contents.layer_names[i] = weights->layer;
        for (size_t j = 0; j < weights->count; j++) {
            contents.weight_names[i * MAX_PARAMS + j] =
                arena_printf(scratch, "%s/%s:0", weights->layer, weights->names[j]);
            size += param_count(&weights->values[j]) * sizeof(float) + 8192;
        }
    }
    // HDF5 would load a file that had this name, and takes equal names for the same file.
    const char *name = arena_printf(scratch, "/dev/null/%p", (void *)scratch);
    TRY(job_reserve(job, 2 * size));
    Image image;
    pthread_mutex_lock(&keras_hdf5_mutex);
    H5E_BEGIN_TRY {
        image = build_image(name, &contents, size);
    }
    H5E_END_TRY;
    pthread_mutex_unlock(&keras_hdf5_mutex);
    Status status = image.bytes ? write_file(job, path, write_image, &image)
                                : job_fail(job, STATUS_LIMIT, "HDF5 ran out of memory");
    free(image.bytes);
    job_release(job, 2 * size);
    return status;
}
