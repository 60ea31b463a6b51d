#include "reader/serve/server.h"

int main(int argc, char **argv)
{
    return stage_main("reader", "The stage that reads a job's weights and batches from disk.", argc,
                      argv, reader_serve);
}
