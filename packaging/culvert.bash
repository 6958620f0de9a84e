# shellcheck shell=bash
# Bash completion for culvert. Commands and options come from its help, and names from the running daemon.

# Prints a column of the table in `culvert status` whose first heading is $2; with $4, only from rows that start so.
_culvert_column() {
  "$1" status "${target[@]}" 2>/dev/null | awk -v heading="$2" -v column="$3" -v first="${4-}" '
    NF == 0 { inside = 0 }
    inside && (first == "" || $1 == first) { print $column }
    $1 == heading { inside = 1 }'
}

_culvert() {
  local cur prev words cword
  _init_completion -n : || return

  case $prev in
    -c | --config) _filedir 'y?(a)ml'; return ;;
    -s | --socket) _filedir; return ;;
    --listen | --to | --client | --count | --route) return ;;
  esac

  local target=() operands=() index
  for ((index = 2; index < cword; index++)); do
    case ${words[index]} in
      -c | --config | -s | --socket) target+=("${words[index]}" "${words[++index]}") ;;
      --client | --count | --listener | --sort) ((++index)) ;;
      -*) ;;
      *) operands+=("${words[index]}") ;;
    esac
  done

  local choices='' choice
  if [[ $prev == --listener ]]; then
    choices=$(_culvert_column "$1" LISTENER 1)
  elif [[ $prev == --sort ]]; then
    choices=$'rate\nbytes\nbuffered'
  elif [[ ${words[1]}/$prev == connections/--close ]]; then
    choices=all
  elif [[ $cur == -* ]]; then
    choices=$("$1" "${words[@]:1:cword > 1}" --help | grep '^  -' | grep -oE -- '[ ,]--[a-z]+' | cut -c2-)
  elif ((cword == 1)); then
    choices=$("$1" --help | awk '/^  [a-z]/ { print $1 }')
  else
    case ${words[1]}/${#operands[@]} in
      tap/0) choices=$(_culvert_column "$1" LISTENER 1) ;;
      drain/0 | enable/0) choices=$(_culvert_column "$1" UPSTREAM 1) ;;
      drain/1 | enable/1) choices=$(_culvert_column "$1" UPSTREAM 2 "${operands[0]}") ;;
    esac
  fi
  # compgen -W would expand what a name holds.
  while read -r choice; do
    [[ $choice && $choice == "$cur"* ]] && COMPREPLY+=("$(printf %q "$choice")")
  done < <(sort -u <<<"$choices")
  __ltrim_colon_completions "$cur"
}

complete -F _culvert culvert
