# Ends a process tree once standard input closes, and exits only when the tree is gone.
#
#   $1  the process that leads the tree's session and group
#   $2  the name of a variable that only the tree has in its environment
#
# Standard output may be a locked file. It is held open and never written.
# The exit status is 3 if anything was still running, and otherwise 0.
leader=$1 mark=$2 members= status=0
trap '' HUP INT QUIT TERM
exec 3>&1 >/dev/null

# Sets $members to the live processes that were members before, are children of those, are in
# the session, or carry the mark. Fails if there are none.
scan() {
    if [ ! -e /proc/self/stat ]; then
        kill -s 0 -- "-$leader"
        return
    fi
    known=$leader
    for pid in $members; do known="$known|$pid"; done
    members=
    for file in $(
        grep -lsE -e "^($known) \(.*\) [^ZX] " \
            -e "\) [^ZX] (($known)|[0-9]+ [0-9]+ $leader) " /proc/[0-9]*/stat
        grep -lsF "$mark=" /proc/[0-9]*/environ
    ); do
        pid=${file#/proc/}
        pid=${pid%/*}
        case "$members " in *" $pid "*) ;; *) members="$members $pid" ;; esac
    done
    [ -n "$members" ]
}

signal() {
    kill -s "$1" -- "-$leader" $members
}

# A stopped process can neither fork nor orphan its children, so the search converges.
freeze() {
    for _ in 1 2 3 4 5 6 7 8; do
        before=$members
        signal STOP
        scan || return
        [ "$members" = "$before" ] && break
    done
    return 0
}

read -r _

if freeze; then
    status=3
    # A moment to clean up, so that a program such as git leaves no lock file behind.
    signal TERM
    signal CONT
    for pause in 0.01 0.04 0.1; do
        sleep "$pause"
        scan || break
    done
    pause=0.01 rounds=0
    while freeze; do
        signal KILL
        sleep "$pause"
        rounds=$((rounds + 1))
        [ "$rounds" -lt 50 ] || pause=1
    done
fi
# Whatever the search could not see must not stay stopped.
signal KILL
exit "$status"
