# A script that makes the page OUTPUT from INPUT. The commands and options come from PROGRAM, so
# that they are always those of its --help.

execute_process(COMMAND ${PROGRAM} --manual-commands
  OUTPUT_VARIABLE COMMANDS OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
configure_file("${INPUT}" "${OUTPUT}" @ONLY)
file(TOUCH "${OUTPUT}")
