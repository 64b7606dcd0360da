#!/bin/sh
# The engine "slurm". A job is known by its name, since a controller that crashed gives its ids out again.
# shellcheck disable=SC2154 # base is set

# These would hide jobs from the survey, or have a cancel ask questions.
unset SQUEUE_ACCOUNT SQUEUE_LICENSES SQUEUE_NAMES SQUEUE_PARTITION SQUEUE_QOS SQUEUE_USERS SCANCEL_INTERACTIVE

# start_slurm JOB SBATCH_ARGUMENT... Ours come last, so they win.
start_slurm() {
    job=$1
    shift
    need sbatch && cd "$base/$job" || return
    # Slurm takes a % in this path for the start of a pattern.
    remarks=$(printf %s "$PWD/slurm.out" | sed 's/%/%%/g')
    sbatch "$@" --job-name="outlast-$job" --no-requeue --open-mode=append --chdir="$PWD" \
        --output="$remarks" --error="$remarks" wrapper.sh run "$PWD"
}

# Slurm writes there why it stops a job, and that outlasts its own memory of the job.
mind_slurm() {
    tell remark "$1" slurm.out
}

force_slurm() {
    scancel --user="$(id -un)" --name="outlast-$1"
}

survey_slurm() {
    squeue --me --all --noheader --states=all --Format=Name:32,State:20,exit_code:8,Reason:120
}

check_slurm() {
    need sbatch squeue scancel && survey_slurm >/dev/null && sbatch "$@" --test-only --wrap=true
}
