# Process 1 of every sandbox. Proctor sends it this text and then one request at a time; nothing is installed.
# It is the stream's only reader and never runs the agent's code. Requests get no reply: a command's output reaches
# Proctor between two markers, through the pipe on descriptor 3 and a `cat` that relays it.
# Descriptors 4 and 5 feed the persistent shell and the Python interpreter.

runtime_directory=$1
command_count=0 worker_script='' nonce='' known_processes='' relay_pid='' shell_pid='' python_pid='' active_pid='' services=' '

# LC_ALL=C makes `read -N` count bytes. Commands run with the image's locale.
image_locale=${LC_ALL-}
export -n LC_ALL=C
restore_locale() { [[ -z $image_locale ]] || export LC_ALL=$image_locale; }

# A container whose network is disabled starts with an empty /etc/hosts.
[[ -s /etc/hosts ]] || echo "127.0.0.1 localhost $HOSTNAME" >>/etc/hosts

is_alive() { [[ $1 ]] && kill -0 "$1" 2>/dev/null; }
write_marker() { printf '\036%s %s\n' "$nonce" "$1"; }
read_bytes() { IFS= read -r -N "$2" "$1" || exit 0; }
store_file() { local text=''; (($2 == 0)) || read_bytes text "$2"; printf %s "$text" >"$runtime_directory/$1" || exit 70; }

ensure_relay() {
  [[ $relay_pid ]] && kill -CONT "$relay_pid" 2>/dev/null && return
  # Without `cat`, no output or marker can reach the host.
  hash cat && [[ -x ${BASH_CMDS[cat]} ]] || exit 72
  cat <&3 3>&- 4>&- 5>&- &
  relay_pid=$! processes=''
}

# Background jobs keep the old pipe, which is drained, so their output is never part of a later result.
replace_pipe() {
  kill -KILL "$relay_pid"
  wait "$relay_pid"
  exec 6</proc/1/fd/3
  cat <&6 >/dev/null 3>&- 4>&- 5>&- 6<&- &
  exec 6<&- 3<> <(:)
  relay_pid=''
  ensure_relay
}

# Caches the process list in $processes. Code that starts a process must clear that variable.
list_processes() { local all=(/proc/[0-9]*); processes=" ${all[*]} "; }

# Any process started since the last command may hold the output pipe.
isolate_output() {
  list_processes
  local path
  [[ $processes == "$known_processes" ]] || for path in $processes; do
    if [[ $known_processes != *" $path "* ]]; then replace_pipe 2>/dev/null; break; fi
  done
  ensure_relay
}

begin_command() {
  nonce=$1
  ((++command_count))
  [[ $processes ]] || list_processes
  known_processes=$processes
  write_marker start >&3
}

# Starts "$@" with stdin from descriptor $1, in a new process group, so that `kill 0` elsewhere does not signal it.
start_process_group() {
  set -m
  "${@:2}" <&"$1" >/dev/null 2>&1 3>&- 4>&- 5>&- &
  set +m
  processes=''
}

# The saved state holds the whole environment, so a restored interpreter starts with none.
exec_bash_with_state() {
  restore_locale
  if [[ -s $runtime_directory/state ]]; then exec -c "$BASH" --norc --noprofile "$@"; fi
  exec "$BASH" --norc --noprofile "$@"
}

run_shell() {
  store_file command "$2"
  isolate_output
  if ! is_alive "$shell_pid"; then
    exec 4<> <(:)
    start_process_group 4 exec_bash_with_state --noediting +o history +H -i
    shell_pid=$!
    # Rewritten on every start, because a command may have deleted it.
    printf %s "$worker_script" >"$runtime_directory/worker.sh" || exit 70
    printf '. %s/worker.sh %s\n' "$runtime_directory" "$runtime_directory" >&4
  fi
  active_pid=$shell_pid
  begin_command "$1"
  # The second line runs even when an interrupt or a syntax error aborts the first. `&&` suppresses an ERR trap.
  printf '__proctor_begin_command %s && ((1)); \\builtin source %s/command </dev/null >/proc/1/fd/3 2>&1\n__proctor_end_command "$?" %s\n' \
    "$command_count" "$runtime_directory" "$nonce" >&4
}

run_python() {
  store_file cell "$2"
  isolate_output
  # The marker comes first, so that the interpreter's start-up errors are part of the output.
  begin_command "$1"
  if ! is_alive "$python_pid"; then
    exec 5<> <(:)
    start_process_group 5 exec_bash_with_state -c '. "$1/state"; exec "$(type -P python3 || echo python)" "$1/kernel.py" &>/proc/1/fd/3' \
      python "$runtime_directory"
    python_pid=$!
    known_processes+="/proc/$python_pid "
  fi
  active_pid=$python_pid
  printf '%s %s %s\n' "$command_count" "$nonce" "${shell_pid:-0}" >&5
}

# Bash's start-up warnings, such as for a missing locale, are excluded from the job's output.
run_clean_job() {
  restore_locale
  PROCTOR_COMMAND=$command_count "$BASH" --norc -c 'exec &>/proc/1/fd/3; . "$0"' "$runtime_directory/job"
} &>/dev/null
run_background_job() { run_clean_job </dev/null; write_marker "$?" >/proc/1/fd/3; }

run_clean() {
  store_file job "$2"
  isolate_output
  begin_command "$1"
  start_process_group 3 run_background_job
  active_pid=$!
}

run_forked_job() { (eval "$1") </dev/null &>/proc/1/fd/3; write_marker "$?" >/proc/1/fd/3; }

run_forked() {
  local script
  read_bytes script "$2"
  isolate_output
  begin_command "$1"
  start_process_group 3 run_forked_job "$script"
  active_pid=$!
}

# As run_clean, with the next $3 bytes of the stream as input. They are consumed even if the job fails.
run_with_stdin() {
  store_file job "$2"
  isolate_output
  begin_command "$1"
  head -c "$3" | { run_clean_job; status=$?; cat >/dev/null; exit "$status"; }
  local statuses=("${PIPESTATUS[@]}")
  ((statuses[0] == 0)) || exit 71
  write_marker "${statuses[1]}" >&3
}

# Runs bash script $2 in its own process group on the named pipes with prefix $1, and reports its exit status.
# PROCTOR_COMMAND=0 matches no command, so a timeout does not kill the process's orphaned descendants.
run_on_pipes() {
  exec <"$1.stdin" 6>"$1.stdout" 7>"$1.stderr" 8>"$1.status" || exit
  echo >&8
  restore_locale
  set -m
  PROCTOR_COMMAND=0 "$BASH" --norc -c "$2" <&0 >&6 2>&7 6>&- 7>&- 8>&- &
  set +m
  exec </dev/null 6>&- 7>&-
  wait "$!"
  echo "$?" >&8
}

# May arrive during a command. Adding the process to $known_processes excludes it and its descendants from that command.
spawn_process() {
  local script
  read_bytes script "$2"
  start_process_group 3 run_on_pipes "$1" "$script"
  known_processes+="/proc/$! "
}

signal_process_group() { (($2 > 1)) && kill -s "$1" -- "-$2" 2>/dev/null; }

# Writes the end marker if the active interpreter has exited.
check_interpreter() {
  # A relay that was killed may have read the end marker without forwarding it.
  is_alive "$relay_pid" || [[ $active_pid != "$shell_pid" ]] || printf '__proctor_end_command "$__proctor_status" %s\n' "$nonce" >&4
  ensure_relay
  if [[ $active_pid ]] && ! is_alive "$active_pid"; then
    wait "$active_pid" 2>/dev/null
    write_marker "$? died" >&3
    active_pid=''
  fi
}

# Succeeds if process $1 descends from the current command, not from a background job or a spawned process.
is_from_current_command() {
  local pid=$1 stat parent variable
  while [[ $known_processes != *" /proc/$pid "* && $pid != "$relay_pid" && $pid != "$active_pid" ]]; do
    stat=''
    read -r -d '' stat <"/proc/$pid/stat"
    parent=${stat##*) ? } parent=${parent%% *}
    # Parent 0 is outside the PID namespace: the container engine started this process.
    [[ $parent && $parent != 0 ]] || return 1
    [[ $parent != "$active_pid" ]] || return 0
    if ((parent <= 1)); then
      while IFS= read -r -d '' variable; do
        [[ $variable != PROCTOR_COMMAND=* || $variable == "PROCTOR_COMMAND=$command_count" ]] || return 1
      done <"/proc/$pid/environ"
      return 0
    fi
    pid=$parent
  done
  return 1
}

# Stops the command's processes until no new one appears, then kills them all.
kill_command_processes() {
  local target_pids=' ' before='' path pid
  until [[ $target_pids == "$before" ]]; do
    before=$target_pids
    for path in /proc/[0-9]*; do
      pid=${path#/proc/}
      if [[ $target_pids != *" $pid "* ]] && is_from_current_command "$pid"; then
        kill -STOP "$pid"
        target_pids+="$pid "
      fi
    done
  done
  kill -KILL $target_pids
} 2>/dev/null

# Signal 40 makes the shell and the Python interpreter abort their command and keep their state.
interrupt_command() {
  kill -STOP "$active_pid"
  kill_command_processes
  kill -40 "$active_pid"
  kill -CONT "$active_pid"
} 2>/dev/null

kill_interpreter() {
  kill -STOP "$active_pid"
  kill_command_processes
  kill -KILL "$active_pid"
} 2>/dev/null

# Stopping all processes at once prevents a fork during the scan.
kill_non_service_processes() {
  local path fields has_live_processes=1
  while ((has_live_processes)); do
    has_live_processes=0
    kill -STOP -1
    for path in /proc/[0-9]*; do
      [[ $path != /proc/1 ]] && read_process_stat "${path#/proc/}" && ! is_service_process "${path#/proc/}" || continue
      kill -KILL "${path#/proc/}" && [[ ${fields[0]} != Z ]] && has_live_processes=1
      # Returns at once unless the process is a job of this shell. Without it, the scan spins while they exit.
      wait "${path#/proc/}"
    done
  done
  kill -CONT -1
}

kill_all_processes() {
  # `wait` would block on a service that is a job of this shell, such as a `cat` that drains an old pipe.
  if [[ $services == ' ' ]]; then kill -KILL -1; wait; else kill_non_service_processes; fi
  relay_pid='' shell_pid='' python_pid='' active_pid=''
  exec 3<> <(:)
  ensure_relay
} 2>/dev/null

# Sets $fields to /proc/$1/stat from the state field on: index 1 is the parent PID, and index 19 the start time.
read_process_stat() {
  local stat=''
  read -r -d '' stat <"/proc/$1/stat"
  fields=(${stat##*) })
  [[ $stat ]]
}

# PIDs can be reused, so a service is identified by its PID and start time.
record_services() {
  local path fields
  for path in /proc/[0-9]*; do
    [[ $path != /proc/1 && $path != "/proc/$relay_pid" ]] && read_process_stat "${path#/proc/}" || continue
    services+="${path#/proc/}@${fields[19]} "
  done
} 2>/dev/null

is_service_process() {
  local pid=$1 fields
  while ((pid > 1)) && read_process_stat "$pid"; do
    [[ $services != *" $pid@${fields[19]} "* ]] || return 0
    pid=${fields[1]}
  done
  return 1
}

# Adds the process group that $1 leads, and those of the processes that launched it, to $idle_groups.
idle_groups=' '
exclude_from_jobs() {
  local pid=$1 fields
  while ((pid > 1)) && read_process_stat "$pid"; do
    idle_groups+="${fields[2]} " pid=${fields[1]}
  done
} 2>/dev/null

# Succeeds if process $1 has a socket of $listening_inodes open. Before Linux 5.14, fdinfo has no inode, and it fails.
is_listening() {
  local file key value
  for file in "/proc/$1/fdinfo"/*; do
    while read -r key value; do
      [[ $key != ino: || $listening_inodes != *" $value "* || ! -S ${file/fdinfo/fd} ]] || return 0
    done <"$file"
  done
  return 1
}

# Ends with status 1 if a background job is running: any process except the interpreters, the services themselves and
# this script's `cat` relays. A child of a service counts, because it may be work that the agent submitted.
# The status is 2 if all jobs are idle servers: each listens on a TCP port or is an ancestor of one that does, and
# together they have used under 5 ticks of CPU time since the previous call.
job_ticks=0
find_jobs() {
  local path pid fields name state inode found=0 ticks=0 job_pids='' server_pids=' ' listening_inodes=' '
  nonce=$1
  for path in /proc/net/tcp /proc/net/tcp6; do
    while read -r _ _ _ state _ _ _ _ _ inode _; do [[ $state != 0A ]] || listening_inodes+="$inode "; done <"$path"
  done
  for path in /proc/[0-9]*; do
    pid=${path#/proc/}
    [[ " 1 $relay_pid $shell_pid $python_pid " != *" $pid "* ]] && read_process_stat "$pid" && read -r name <"$path/comm" || continue
    [[ $idle_groups != *" ${fields[2]} "* ]] || continue
    [[ ${fields[0]} != Z && $services != *" $pid@${fields[19]} "* && "${fields[1]} $name" != "1 cat" ]] || continue
    found=2 job_pids+=" $pid" ticks=$((ticks + fields[11] + fields[12] + fields[13] + fields[14]))
    [[ $listening_inodes != ' ' ]] && is_listening "$pid" || continue
    while ((pid > 1)) && read_process_stat "$pid"; do server_pids+="$pid " pid=${fields[1]}; done
  done
  for pid in $job_pids; do
    [[ $server_pids == *" $pid "* ]] && ((ticks >= job_ticks && ticks < job_ticks + 5)) || found=1
  done
  job_ticks=$ticks
  write_marker start
  write_marker "$found"
} 2>/dev/null

# Ends with status 1 if any process besides the relay is left.
close_shell() {
  local path found=0
  nonce=$1
  [[ $active_pid == "$python_pid" ]] || { kill -KILL "$active_pid" && wait "$active_pid"; }
  ! is_alive "$shell_pid" || { kill -KILL "$shell_pid" && wait "$shell_pid"; }
  shell_pid='' active_pid=''
  [[ ! -f $runtime_directory/state ]] || : >"$runtime_directory/state"
  isolate_output
  for path in /proc/[0-9]*; do
    [[ $path == /proc/1 || $path == "/proc/$relay_pid" ]] || found=1
  done
  write_marker start
  write_marker "$found"
} 2>/dev/null

count_listeners() {
  local table state
  listener_count=0
  for table in /proc/net/tcp /proc/net/tcp6; do
    while read -r _ _ _ state _; do [[ $state != 0A ]] || ((++listener_count)); done <"$table"
  done
}

# Liveness check that needs neither an external program nor the relay.
answer_ping() { nonce=$1; write_marker start; write_marker 0; }

kill_agent_processes() {
  local listener_count before
  nonce=$1
  count_listeners
  before=$listener_count
  kill_non_service_processes
  count_listeners
  write_marker start
  write_marker "$((listener_count < before))"
  relay_pid='' shell_pid='' python_pid='' active_pid='' processes=''
  exec 3<> <(:)
} 2>/dev/null

exec 3<> <(:)
ensure_relay
list_processes
known_processes=$processes
while read -r -a request; do "${request[@]}"; done
exit 0
