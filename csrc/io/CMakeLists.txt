nanobind_add_module(_io NOMINSIZE module.cpp)
