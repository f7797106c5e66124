# Sourced by the persistent shell when it starts. It is an interactive bash without a terminal, because only an
# interactive one survives `set -u` errors, `kill 0` and an interrupted builtin loop.
# The agent may change IFS and define any alias or function, so words are quoted and builtins are called through `builtin`.

readonly __proctor_directory=$1

# Returns the last command's status, for the next one's `$?`.
__proctor_begin_command() {
  __proctor_busy=1
  \builtin export "PROCTOR_COMMAND=$1"
  \builtin return "${__proctor_status:-0}"
}

# Saves the state from which a new shell, or the Python interpreter, starts.
__proctor_save_state() {
  # Under `ulimit -f 0` or on a full disk this write fails, and the last complete state stays.
  \builtin printf x >|"$__proctor_directory/writable" 2>/dev/null || \builtin return 0
  {
    \builtin printf 'cd -- %q\n' "${PWD-/}"
    # `shopt -p` would cost a write for each of its sixty lines.
    \builtin printf 'shopt -u ${BASHOPTS//:/ }; shopt -s %s\n' "${BASHOPTS//:/ }"
    \builtin umask -p
    \builtin declare -p
    \builtin declare -f
    \builtin alias -p
  } >|"$__proctor_directory/state"
}

__proctor_install_traps() {
  \builtin trap '[[ ${__proctor_busy-} ]] && { \builtin trap - INT; \builtin kill -INT "$$"; }' 40
  \builtin trap : XFSZ
}

__proctor_end_command() {
  __proctor_busy='' __proctor_status=$1
  \unset -f builtin
  \builtin set +exv
  __proctor_save_state
  \builtin printf '\036%s %s\n' "$2" "$1" >/proc/1/fd/3
  __proctor_install_traps
}

readonly -f __proctor_begin_command __proctor_save_state __proctor_install_traps __proctor_end_command
PS1='' PS2=''
[[ -s $__proctor_directory/state ]] && source "$__proctor_directory/state"
__proctor_busy='' __proctor_status=0
__proctor_install_traps
\builtin trap __proctor_save_state EXIT
