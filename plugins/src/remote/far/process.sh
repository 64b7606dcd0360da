#!/bin/sh
# The engine "process": a job is a process on the machine that the login reaches.
# shellcheck disable=SC2154,SC3013 # base and here are set; every shell has -ef

# The first `setsid` leads a group, which makes the second one fork. With `&` the job would ignore SIGINT.
detach() {
    setsid setsid sh "$base/$2/wrapper.sh" "$1" "$base/$2"
}

# Returns once the wrapper has the claim, or has failed to get it.
start_process() {
    check_system || return
    said=$(detach run "$1" 2>&1)
    [ -z "$said" ] || { printf '%s\n' "$said"; return 1; }
}

# mind_process JOB WHO HOST PID. A process is the wrapper only if it stands in the job's directory.
mind_process() {
    [ "$2" = run ] && [ "$3" = "$here" ] || return 0
    if [ "/proc/$4/cwd" -ef "$1" ]; then
        echo "alive $1"
    elif ! [ -e "$1/exit" ] && mkdir "$1/swept"; then
        detach sweep "$1" >/dev/null
    fi
}

# The next look then sweeps up what is left.
force_process() {
    read -r _ host pid _ <"$base/$1/claim"
    if [ "$host" = "$here" ] && [ "/proc/$pid/cwd" -ef "$base/$1" ]; then kill -9 "$pid"; fi
}

check_process() {
    check_system && echo "processes on $here"
}
