#pragma once

#define CAF_VERSION_STR "1.99.0"
#define CAF_MAJOR_VERSION 1
#define CAF_MINOR_VERSION 99
#define CAF_PATCH_VERSION 0
