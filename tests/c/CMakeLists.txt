# A user's project: the tests build it by itself, against an installed libdlock.
cmake_minimum_required(VERSION 4.4)
project(dlock_user C)

find_package(dlock 1 REQUIRED)
foreach(program counter forker)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE dlock::dlock)
endforeach()
