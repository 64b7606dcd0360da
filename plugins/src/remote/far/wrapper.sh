#!/bin/sh
# Stands in for Outlast on the machine where a job runs: it runs the job once, caps its log, runs its
# clocks and records its ending, whether or not anyone is connected.
#
# Usage: wrapper.sh run|begin|sweep|leftovers|stop_leftovers JOB_DIRECTORY
# Times are in hundredths of a second. docs/remote.md lists the files.
# shellcheck disable=SC2154 # the settings

cd "$2" || exit 125
# It sets job, workdir, cap, timeout, idle_timeout, grace and kill_leftovers.
# shellcheck disable=SC1091
. ./settings
session=

# Runs the job, unless it has run before or was declared void.
run() {
    echo "run $(uname -n) $$ $(date +%s)" >"claim.$$" && ln "claim.$$" claim
    won=$?
    rm -f "claim.$$"
    [ "$won" = 0 ] || exit 125
    # Whoever started this waits for its output to close.
    exec </dev/null >/dev/null 2>&1
    # A handler, since the job would inherit a signal that is ignored.
    trap : HUP INT TERM USR1 USR2

    mkfifo pipe 2>unstarted || { record unstarted none; exit 125; }
    keep_log <pipe &
    run_clocks &
    clocks=$!
    exec 3>pipe
    # A shell gives 137 both for `exit 137` and for SIGKILL, but remarks only on the signal.
    { setsid sh ./wrapper.sh begin "$PWD"; } 2>remark
    status=$?
    trap '' HUP INT TERM USR1 USR2
    exec 3>&-
    how="code:$status"
    if [ "$status" -gt 128 ] && [ -s remark ]; then how="signal:$((status - 128))"; fi
    [ -s session ] && read -r session <session

    if [ "$(decide exited)" = exited ]; then
        kill -9 "$clocks"
        [ "$kill_leftovers" = 0 ] || end_processes
    else
        wait "$clocks"
    fi
    await_log
    if [ -e unstarted ]; then
        cat remark >>unstarted
        record unstarted none
    else
        record "$(decide exited)" "$how"
    fi
    exit "$status"
}

# Becomes the job, in a session of its own. The file with its variables' values goes first.
begin() {
    echo $$ >session && script=$(cat command) && rm command pipe || exit 125
    home=$PWD
    cd "$workdir" 2>/dev/null || { echo "there is no directory $workdir to run in" >unstarted; exit 125; }
    rm "$home/unstarted"
    exec >&3 2>&3 3>&-
    # A bash that takes itself for the first shell of an ssh login reads ~/.bashrc again.
    export SHLVL=1
    eval "$script"
}

# Ends the job of a wrapper that was killed.
sweep() {
    grace=300
    end_processes
    await_log
    record lost none
}

# What comes first decides the ending. Prints the cause that did.
decide() {
    ln -s "$1" cause
    readlink cause || echo "$1"
}

# record CAUSE HOW. Further lines say why the job did not start, or which of its processes live on.
record() {
    rm -f command pipe
    output=whole
    [ -e spilled ] && output=spilled
    details=$(if [ "$1" = unstarted ]; then cat unstarted; else leftovers; fi)
    first="$1 $2 $(date +%s) $output"
    # On a full disk this waits for room, for as long as the job is wanted.
    until printf '%s\n%s\n' "$first" "$details" >"exit.$$" && mv "exit.$$" exit; do
        [ -e claim ] || return
        sleep 5
    done
}

run_clocks() {
    trap '' HUP TERM USR1 USR2
    read_clock
    began=$now heard=$now beaten=0 cause='' sizes=''
    while [ -z "$cause" ]; do
        if [ $((now - began)) -lt 1000 ]; then sleep 0.2; else sleep 1; fi
        read_clock
        if [ $((now - beaten)) -ge 500 ]; then echo "$now" >beat && beaten=$now; fi
        if [ "$idle_timeout" -gt 0 ]; then
            before=$sizes sizes=$(wc -c log.*)
            [ "$sizes" = "$before" ] || heard=$now
        fi
        # shellcheck disable=SC3013 # every shell has -ef
        if ! [ "/proc/$$/cwd" -ef . ]; then
            cause=lost
        elif ! [ -s session ] && [ -e claim ]; then
            continue
        elif [ -e stop ]; then
            cause=stop
        elif [ "$timeout" -gt 0 ] && [ $((now - began)) -ge "$timeout" ]; then
            cause=timeout
        elif [ "$idle_timeout" -gt 0 ] && [ $((now - heard)) -ge "$idle_timeout" ]; then
            cause=idle_timeout
        fi
    done
    [ -s session ] && read -r session <session
    [ "$(decide "$cause")" = exited ] || end_processes
}

read_clock() {
    read -r now _ </proc/uptime
    now=${now%.*}${now#*.}
}

# The job's processes: those with its mark, and those in its session. A session's number can be given
# out again, so only the wrapper that saw it in use goes by it.
members() {
    {
        grep -lsF "OUTLAST_JOB=$job" /proc/[0-9]*/environ
        [ -z "$session" ] || grep -ls ") [^Z] [0-9]* [0-9]* $session " /proc/[0-9]*/stat
    } | cut -d/ -f3 | sort -un
}

leftovers() {
    for pid in $(members | head -n 10); do
        echo "$pid $(tr '\0\n' '  ' <"/proc/$pid/cmdline" | cut -c 1-200)"
    done 2>/dev/null
}

# TERM, the grace, and then KILL for up to five seconds.
# shellcheck disable=SC2086 # a word for each process
end_processes() {
    pids=$(members)
    [ -n "$pids" ] || return 0
    kill -TERM $pids
    kill -CONT $pids
    read_clock
    told=$now
    while sleep 0.1 && pids=$(members) && [ -n "$pids" ]; do
        read_clock
        [ $((now - told)) -lt $((grace + 500)) ] || return 1
        [ $((now - told)) -lt "$grace" ] || kill -KILL $pids
    done
}

# Copies stdin into files that are named after the offset of their first byte. Past the cap, the
# oldest one after the first quarter goes. Unlike `head`, `dd` writes what it reads at once.
keep_log() {
    trap '' HUP TERM USR1 USR2
    step=$((cap / 16))
    [ "$step" -le 67108864 ] || step=67108864
    block=$((step / 8))
    [ "$block" -le 65536 ] || block=65536
    start=0 size=0 dropped=0
    set --
    while :; do
        if ! dd bs="$block" count=$((step / block)) >>"log.$start"; then
            : >spilled
            cat >/dev/null
        fi
        before=$size size=$(wc -c <"log.$start")
        [ $((size)) -gt $((before)) ] || break
        while [ $# -ge 2 ] && [ $((start + size - dropped)) -gt "$cap" ]; do
            rm "log.$1"
            dropped=$((dropped + $2 - $1))
            shift
        done
        if [ $((size)) -ge "$step" ]; then
            start=$((start + size)) size=0
            [ "$start" -lt $((cap / 4)) ] || set -- "$@" "$start"
        fi
    done
    : >drained
}

# Lets the last output reach the log. Processes that live on may hold it open for ever.
await_log() {
    [ -e drained ] && return
    tries=500
    [ -z "$(members)" ] && [ "$how" ] || tries=15
    until [ -e drained ] || [ $((tries -= 1)) = 0 ]; do sleep 0.02; done
}

case $1 in
run) run ;;
begin) begin ;;
sweep) how='' && sweep ;;
leftovers) leftovers ;;
stop_leftovers) leftovers && end_processes ;;
esac
