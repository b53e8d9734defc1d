# Makes a new worker's folders, runs its setup, and reports what the gate must know of it.
# It takes id, dir (which may be empty), setup and system.
fail() {
	printf '%s\n' "$1" >&2
	exit 1
}
home=$(cd -P "$HOME" && pwd -P) || exit
private=$home/.chela-workers/$id
case $dir in
'') dir=$home/chela-workers/$id ;;
'~' | '~/'*) dir=$home${dir#'~'} ;;
/*) ;;
*) dir=$home/$dir ;;
esac
mkdir -p "$dir" && cd -P "$dir" && dir=$(pwd -P) || exit
# The file tools could otherwise rewrite the shell's start-up files, which run before every command.
case $private/ in "${dir%/}"/*) fail "settings.workdir $dir holds the login's own files; name a folder of its own, such as ~/work" ;; esac
(umask 077 && mkdir -p "$private") || exit

if ! /bin/sh -ec "$setup" >"$private/setup.log" 2>&1; then
	said=$(tail -n 8 "$private/setup.log")
	rm -rf -- "$private"
	fail "settings.setup failed: $said"
fi

PATH=$system
command -v sha256sum >/dev/null || command -v shasum >/dev/null || fail "it needs sha256sum or shasum, to check what was approved"
sealed=yes
IFS=:
for folder in $system /usr/local /usr /opt; do
	for path in "$folder" "$folder"/*; do
		[ -w "$path" ] && sealed=no
	done
done
printf '\nchela:%s=%s' dir "$dir" private "$private" sealed $sealed
