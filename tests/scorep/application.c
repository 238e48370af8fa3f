/* A program for a real Score-P: `quiet`, then `touch` with one fault for each of PAGES pages, then `quiet` again.
 * Its arguments: how many milliseconds `quiet` takes, and something odd to do in between. */
#include <scorep/SCOREP_User.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

enum { PAGES = 50000, OWN_STATUS = 7 };

static void quiet(int milliseconds)
{
    SCOREP_USER_REGION_DEFINE(region)
    SCOREP_USER_REGION_BEGIN(region, "quiet", SCOREP_USER_REGION_TYPE_COMMON)
    usleep(milliseconds * 1000);
    SCOREP_USER_REGION_END(region)
}

static void touch(void)
{
    size_t page = sysconf(_SC_PAGESIZE);
    char *memory = mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, PAGES * page, MADV_NOHUGEPAGE);
    SCOREP_USER_REGION_DEFINE(region)
    SCOREP_USER_REGION_BEGIN(region, "touch", SCOREP_USER_REGION_TYPE_COMMON)
    for (size_t i = 0; i < PAGES; i++)
        memory[i * page] = 1;
    SCOREP_USER_REGION_END(region)
}

static void misbehave(const char *how)
{
    if (!strcmp(how, "crash"))
        raise(SIGKILL);
    if (!strcmp(how, "ignore-sigchld"))
        signal(SIGCHLD, SIG_IGN);
    if (!strcmp(how, "pause") && puts("paused") >= 0 && fflush(stdout) == 0)
        getchar();
    if (!strcmp(how, "fork")) {
        if (fork() == 0)
            _exit(0); /* After `exit`, Score-P itself would write the child's trace over the parent's. */
        while (wait(NULL) > 0)
            continue;
    }
}

int main(int count, char **words)
{
    int milliseconds = count > 1 ? atoi(words[1]) : 100;
#ifdef WITH_MPI
    MPI_Init(&count, &words);
#endif
    quiet(milliseconds);
    touch();
    misbehave(count > 2 ? words[2] : "");
#ifdef WITH_MPI
    MPI_Barrier(MPI_COMM_WORLD);
#endif
    quiet(milliseconds);
#ifdef WITH_MPI
    return MPI_Finalize();
#else
    return OWN_STATUS;
#endif
}
