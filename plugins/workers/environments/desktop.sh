# Starts a worker's desktop unless it runs, or stops it. It takes action and private, and to start
# also dir, session and authority. The server listens only on a socket that no other user can open.
desk=$(cat "$private/desktop" 2>/dev/null)
running() {
	[ -n "$desk" ] && [ -O "$desk" ] && pid=$(cat "$desk/pid") && grep -qF "$desk/rfb" "/proc/$pid/cmdline"
} 2>/dev/null

if [ "$action" = stop ]; then
	# The session ends when it loses its display.
	running && kill "$pid"
	[ -n "$desk" ] && [ -O "$desk" ] && rm -rf -- "$desk"
else
	if ! running; then
		needed=Xtigervnc
		[ -n "$session" ] || needed="$needed dbus-run-session startxfce4" session='exec dbus-run-session -- startxfce4'
		for program in $needed; do
			command -v "$program" >/dev/null && continue
			echo "$program is not on the worker's PATH; on Debian or Ubuntu, install tigervnc-standalone-server, xfce4 and dbus-daemon in settings.setup" >&2
			exit 1
		done
		[ -n "$desk" ] && [ -O "$desk" ] && rm -rf -- "$desk"
		desk=$(mktemp -d /tmp/chela-desktop.XXXXXX) && echo "$desk" >"$private/desktop" && mkfifo "$desk/ready" || exit
		printf "$authority" >"$desk/xauthority"
		nohup Xtigervnc -displayfd 3 -geometry 1440x900 -depth 24 -nolisten tcp -auth "$desk/xauthority" -rfbport -1 -rfbunixpath "$desk/rfb" \
			-SecurityTypes None -AlwaysShared -desktop Chela >"$desk/log" 2>&1 3>"$desk/ready" &
		echo $! >"$desk/pid"
		if ! read -r display <"$desk/ready"; then
			tail -n 5 "$desk/log" >&2
			exit 1
		fi
		echo "$display" >"$desk/display"
		cd "$dir" || exit
		DISPLAY=:$display XAUTHORITY=$desk/xauthority nohup /bin/sh -c "$session" >"$desk/session.log" 2>&1 &
	fi
	printf '\nchela:%s=%s' dir "$desk" display "$(cat "$desk/display")"
fi
