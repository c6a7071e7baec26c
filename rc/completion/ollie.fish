# `ollie complete` knows the words. Its first line is the one being completed.

function __ollie_complete
    if set -l answer (ollie complete -- (commandline -cp | string collect) 2>/dev/null)
        string join \n -- $answer[2..]
    else
        __fish_complete_path (commandline -ct)
    end
end

complete -c @PROGRAM@ -f -a '(__ollie_complete)'
