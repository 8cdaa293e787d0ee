
_roomd_ids() {
    local -a ids
    ids=(${(f)"$(roomd completions --print-ids 2>/dev/null)"})
    ids=("${(@)ids/$'\t'/:}")
    _describe -t ids id ids
}
