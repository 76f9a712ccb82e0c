# Built against an installed Rushlight: cmake -B build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(rushlight_examples LANGUAGES CXX)

find_package(rushlight 0.1 REQUIRED)

add_executable(digits digits.cpp)
target_link_libraries(digits PRIVATE rushlight::rushlight)

add_executable(classify classify.cpp)
target_link_libraries(classify PRIVATE rushlight::rushlight)
