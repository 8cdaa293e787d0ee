# Offers ids where the function below has nothing but options to offer.
_roomd_with_ids() {
    _roomd "$@"
    case ${COMP_WORDS[1]} in
    @COMMANDS@) ;;
    *) return 0 ;;
    esac
    [[ $COMP_CWORD -gt 1 && $2 != -* && ${COMPREPLY[0]:--} == -* ]] || return 0
    local id description
    COMPREPLY=()
    while read -r id description; do
        if [[ $id == "$2"* ]]; then COMPREPLY+=("$id"); fi
    done <<<"$(roomd completions --print-ids 2>/dev/null)"
}

