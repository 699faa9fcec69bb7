nanobind_add_module(_export NOMINSIZE module.cpp)
