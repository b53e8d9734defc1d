# This shell's own remarks, such as "Terminated", are no part of the output.
exec 3>&1 2>/dev/null
# Whoever ends the job renames its folder first, and then looks for the id.
echo $$ >"$job/sid" && [ -d "$job" ] || exit 125
trap : INT
trap 'true >"$job/done"' EXIT
PATH=$system

# same FILE DIGEST [NAME]
same() {
	[ -f "$1" ] && sum=$({ sha256sum || shasum -a 256; } <"$1") && [ "${sum%% *}" = "$2" ] && return
	printf %s "${3:-$1}" >"$job/drift"
	exit 125
}

# keep PROGRAM DIGEST COPY
keep() {
	cp "$1" "$3"
	same "$3" "$2" "$1"
}

# enter FOLDER PROGRAM
enter() {
	cd -P "$1" || { printf 'cannot work in %s\n' "$1" >&3; exit 126; }
	exec 2>&3 3>&-
	program=$2
	case $program in /*) [ -e "$program" ] && return ;; *)
		IFS=:
		for folder in $system; do
			[ -f "$folder/$2" ] && [ -x "$folder/$2" ] && program=$folder/$2 && return
		done
	esac
	printf '%s: not found\n' "$2" >&2
	exit 127
}

