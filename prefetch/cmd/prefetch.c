#include "prefetch/scheduler.h"

int main(int argc, char **argv)
{
    return stage_main("prefetch", "The stage that owns the arena and decides what is read when.",
                      argc, argv, scheduler_serve);
}
