# Ends one job, whose folder is $job. It waits for an order: "exited" or "kill". The end of its
# input is an order too, and comes however the gateway or the connection dies.
trap '' HUP INT TERM PIPE
exec 2>/dev/null
PATH=$system
(umask 077 && mkdir -p "$job") || exit
echo chela:ready
read -r order
mv "$job" "$job.end" && cd "$job.end" || exit

# groups lists the process group of each process in the job's session. Without /proc, only the first group is known.
groups() {
	if [ -r /proc/self/stat ]; then
		cat /proc/[0-9]*/stat | sed -n "s/.*) [^Z] [0-9]* \([0-9]*\) $sid .*/\1/p"
	else
		kill -s 0 -- "-$sid" && echo "$sid"
	fi
}
signal() {
	for group in "$sid" $(groups); do kill -s "$1" -- "-$group"; done
}
await() {
	for _ in "$@"; do
		[ -z "$(groups)" ] && return
		sleep 0.1
	done
	return 1
}

# Without an order, the job may have ended so long ago that its id is another's.
if read -r sid <sid && { [ -n "$order" ] || [ ! -e done ]; }; then
	# A daemon needs a moment to leave the session, and a helper to finish writing.
	if [ "$order" != exited ] || ! await 1 2 3 4 5; then
		[ "$order" = exited ] && echo chela:strays
		signal TERM
		await 1 2 3 4 5 6 7 8 || signal KILL
	fi
fi
[ -e drift ] && echo "chela:drift=$(cat drift)"
cd / && rm -rf -- "$job.end"
