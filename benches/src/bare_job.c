// The floor of a foreground shell job: the system calls that the promises need, and nothing else.
//
// `bare_job ARG...` runs SHELL with those arguments, as `outlast run` would. It is compiled with SHELL
// and with DIRECTORY, where the bare daemon listens. It is far smaller than `outlast`, and it parses
// nothing, starts no thread and handles no signal, so a real job can only cost more.

#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static const char KEEPER[] = "bare-keeper";
static char buffer[4096];

static int must(int outcome) {
    if (outcome < 0) {
        perror("bare_job");
        _exit(125);
    }
    return outcome;
}

static int create(const char *name) { return must(open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600)); }

static void record(const char *name) {
    int file = create(name);
    must(write(file, buffer, 128));
    close(file);
}

static int socket_at(const char *path, int (*join)(int, __CONST_SOCKADDR_ARG, socklen_t)) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, path, sizeof address.sun_path - 1);
    int made = must(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    must(join(made, (struct sockaddr *)&address, sizeof address));
    return made;
}

static void ask(int daemon, const char *commits) {
    must(dprintf(daemon,
                 "POST / HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: 17\r\n\r\n"
                 "{\"commits\":%5s}",
                 commits));
}

static void hear(int daemon) {
    must(read(daemon, buffer, sizeof buffer));
    must(strncmp(buffer, "HTTP/1.1 200", 12) ? -1 : 0);
}

// Its stdin is a socket, on which it is told the job's directory and reports the ending.
static int keep(char **arguments) {
    must(setsid());
    must(prctl(PR_SET_CHILD_SUBREAPER, 1));
    must(read(STDIN_FILENO, buffer, sizeof buffer));
    must(chdir(buffer));
    // A later daemon, and a client that attaches, find the keeper by these.
    must(listen(socket_at("control", bind), 1));
    must(listen(socket_at("attach", bind), 1));
    int log = create("output.log"), output[2], status;
    must(pipe2(output, O_CLOEXEC));
    pid_t job = vfork();
    if (job == 0) {
        arguments[0] = SHELL;
        dup2(output[1], STDOUT_FILENO);
        setpgid(0, 0);
        _exit(execv(SHELL, arguments));
    }
    close(output[1]);
    // With its start time on record, the job can be stopped safely if the keeper is killed.
    snprintf(buffer, sizeof buffer, "/proc/%d/stat", must(job));
    must(read(must(open(buffer, O_RDONLY)), buffer, sizeof buffer));
    record("process.json");
    for (int count; (count = must(read(output[0], buffer, sizeof buffer)));) must(write(log, buffer, count));
    must(wait(&status));
    must(write(STDIN_FILENO, &status, sizeof status));
    record("exit.new");
    return must(rename("exit.new", "exit.json"));
}

// The keeper has this process's sandbox and limits. A go-between takes it out of this process's tree.
static int start_keeper(char **arguments) {
    int ends[2];
    must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
    if (must(vfork()) == 0) {
        if (vfork() == 0) {
            arguments[0] = (char *)KEEPER;
            int nowhere = open("/dev/null", O_WRONLY);
            dup2(ends[1], STDIN_FILENO);
            dup2(nowhere, STDOUT_FILENO);
            dup2(nowhere, STDERR_FILENO);
            execv("/proc/self/exe", arguments);
        }
        _exit(0);
    }
    must(wait(NULL));
    close(ends[1]);
    return ends[0];
}

int main(int count, char **arguments) {
    if (count > 0 && strcmp(arguments[0], KEEPER) == 0) return keep(arguments);
    // The launch is stored while the keeper starts.
    int call = socket_at(DIRECTORY "/socket", connect), status = -1;
    ask(call, "true");
    int keeper = start_keeper(arguments);
    char directory[] = DIRECTORY "/job-XXXXXX";
    must(mkdtemp(directory) ? chdir(directory) : -1);
    hear(call);
    must(flock(create("lock"), LOCK_EX));
    must(write(keeper, directory, sizeof directory));
    record("options.json");
    must(read(keeper, &status, sizeof status));
    // The ending is stored before it is told. Its acknowledgement is not.
    ask(call, "true");
    hear(call);
    int acknowledgement = socket_at(DIRECTORY "/socket", connect);
    ask(acknowledgement, "false");
    hear(acknowledgement);
    return status != 0;
}
