# shellcheck shell=bash
# BASH_ENV of a bash that the warden starts before its block. Bash opens the block's file only after this one.
unset BASH_ENV
printf . >&3 && read -r -u 3 _ || exit
exec 3>&-
SECONDS=0
: bash # what $_ starts as
