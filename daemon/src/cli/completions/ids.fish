complete -c roomd -n "__fish_seen_subcommand_from @COMMANDS@" -f -a "(roomd completions --print-ids 2>/dev/null)"
