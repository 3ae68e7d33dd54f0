#pragma GCC visibility push(default)
extern "C" {

// `shape` holds blocks, threads, shared bytes, and the sizes of a cluster and of a team.
// Returns null or the failure's message.
const char* probeLaunch(const char* kernel, const unsigned* shape, unsigned* data, void* stream);
int probeResidentBlocks(const char* kernel, const unsigned* shape);

// Compute units, wave size, shared bytes and the largest cluster.
void probeDevice(int* properties);
}
#pragma GCC visibility pop
