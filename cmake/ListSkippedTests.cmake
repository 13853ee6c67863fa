# A script that CTest runs last, in the build folder, to list skipped cases with their reasons.

file(GLOB logs Testing/Temporary/LastTest.log.tmp*)
if(NOT logs)
  return()
endif()
list(GET logs 0 log)
file(READ ${log} text)
# These characters would split or join the items of a CMake list.
string(REPLACE ";" "," text "${text}")
string(REPLACE "[" "(" text "${text}")
string(REPLACE "]" ")" text "${text}")

set(googletest_skip ": Skipped\n([^\n]*)\n+\\(  SKIPPED \\) ([^ ,\n]+)")
string(REGEX MATCHALL "${googletest_skip}" skips "${text}")
list(TRANSFORM skips REPLACE "${googletest_skip}" "\\2: \\1")

set(unittest_skip "([^\n]*) \\.\\.\\. skipped ([^\n]*)")
string(REGEX MATCHALL "\n${unittest_skip}" python_skips "${text}")
list(TRANSFORM python_skips REPLACE "\n${unittest_skip}" "\\1: \\2")

foreach(skip IN LISTS skips python_skips)
  message("Skipped ${skip}")
endforeach()
