cmake_minimum_required(VERSION 3.16)
project(score_service C)

set(MODEL_DIR "" CACHE PATH "The folder that holds model.c and model.h")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_library(model STATIC "${MODEL_DIR}/model.c")
target_include_directories(model PUBLIC "${MODEL_DIR}")
target_compile_features(model PUBLIC c_std_99)
if(UNIX)
  target_link_libraries(model PUBLIC m)
endif()

add_executable(score_service service.c)
target_link_libraries(score_service PRIVATE model)
