cmake_minimum_required(VERSION 3.21)
project(outside LANGUAGES CXX)

find_package(opsmith REQUIRED)
opsmith_add_library(my_ops SPECS specs/power.yaml specs/twice.yaml)

add_executable(app app.cpp)
target_link_libraries(app PRIVATE my_ops)
