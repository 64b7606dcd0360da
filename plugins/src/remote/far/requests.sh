#!/bin/sh
# What Outlast asks of the far side. These functions are defined once in each session, after `base`
# (the directory of all jobs) and `mark` (which parts an answer) are set.
# shellcheck disable=SC2154 # base and mark

# shellcheck disable=SC2034 # for the engines
here=$(uname -n)

enter_base() {
    (umask 077 && mkdir -p "$base") && cd "$base" || return
}

# stage JOB WRAPPER SETTINGS COMMAND
stage() {
    enter_base && mkdir -p "$1" && chmod 700 "$1" && cd "$1" &&
        printf %s "$2" >wrapper.sh && printf %s "$3" >settings && printf %s "$4" >./command
}

# prepare_copy JOB PROJECT. Prints the directory for the job's copy, and then the latest copy of the same project.
prepare_copy() {
    cd "$base" || return
    latest=$(ls -t ./*/"copy-of-$2" 2>/dev/null | head -n 1)
    mkdir -p "$1/tree" && : >"$1/copy-of-$2" && echo "$PWD/$1/tree" || return
    [ -z "$latest" ] || echo "$PWD/${latest%/*}/tree"
}

# Takes the job's claim, if it is still free. The job can then never start.
void() {
    echo void >"$base/$1/void" && ln "$base/$1/void" "$base/$1/claim" && rm -f "$base/$1/command"
}

stop() {
    : >"$base/$1/stop"
    void "$1"
}

# look ENGINE JOB... Prints a line for each fact. The sizes of the logs come after the exit records, so
# they are final for a job that has one.
look() {
    engine=$1
    shift
    echo "now $(date +%s)"
    if ! cd "$base" 2>/dev/null; then
        # Without its parent, a file system is more likely away than the jobs removed.
        [ -d "${base%/*}/" ] && ! [ -e "$base" ] || { echo "cannot enter $base"; return 1; }
        for job; do echo "gone $job"; done
        return
    fi
    claimed=
    for job; do
        [ -d "$job" ] || echo "gone $job"
        if [ -e "$job/claim" ] && read -r who host pid time <"$job/claim"; then
            echo "claim $job $who $time"
            claimed="$claimed $job"
            tell beat "$job" beat
            tell exit "$job" exit
        else
            who=
        fi
        "mind_$engine" "$job" "$who" "$host" "$pid"
    done 2>/dev/null
    for job in $claimed; do printf '%s\n' "$job"/log.*; done | xargs wc -c 2>/dev/null
    return 0
}

# tell WORD JOB FILE. Prints the file's lines, with no new process.
tell() {
    [ -s "$2/$3" ] || return 0
    while read -r line; do printf '%s %s %s\n' "$1" "$2" "$line"; done <"$2/$3"
}

# read_log FILE SKIP LIMIT
read_log() {
    printf '\n%s part\n' "$mark"
    tail -c "+$(($2 + 1))" "$base/$1" 2>/dev/null | head -c "$3"
}

# wrapper MODE JOB
wrapper() {
    [ -d "$base/$2" ] || return 0
    sh "$base/$2/wrapper.sh" "$1" "$base/$2" 2>/dev/null
}

# pack JOB PATH
# shellcheck disable=SC1090,SC1091 # it sets workdir
pack() {
    cd "$base/$1" && . ./settings && cd "$workdir" || return 2
    [ -e "./$2" ] || { echo "there is no such file in $workdir" >&2; return 2; }
    tar -cf - "./$2"
}

# Some programs leave directories that even their owner cannot write to.
discard() {
    rm -rf "${base:?}/$1" 2>/dev/null || { chmod -R u+rwx "$base/$1" && rm -rf "${base:?}/$1"; }
}

need() {
    for program; do
        command -v "$program" >/dev/null || { echo "$program is not on the PATH of a login there"; return 1; }
    done
}

# What the wrapper needs of its machine.
check_system() {
    [ -r /proc/uptime ] || { echo "it runs $(uname -s), and remote jobs need Linux"; return 1; }
    need setsid
}

check_directory() {
    enter_base && : >".check.$$" || return
    ln ".check.$$" ".link.$$" && mkfifo ".pipe.$$" && echo "$PWD"
    status=$?
    rm -f ".check.$$" ".link.$$" ".pipe.$$"
    return "$status"
}
