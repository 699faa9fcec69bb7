nanobind_add_module(_graph NOMINSIZE module.cpp)
