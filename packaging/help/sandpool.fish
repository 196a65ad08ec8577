# Completion for sandpool.

function __sandpool_after -a wanted
    set -l typed (commandline -opc)
    set -l context "$typed[2]"
    contains -- "$typed[2] $typed[3]" $__sandpool_actions; and set context "$typed[2] $typed[3]"
    test "$context" = "$wanted"
end

