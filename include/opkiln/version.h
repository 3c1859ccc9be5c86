/* opkiln's version. The Makefile and the generator read it from here. */
#ifndef OPKILN_VERSION_H
#define OPKILN_VERSION_H

#define OKL_VERSION_MAJOR 0
#define OKL_VERSION_MINOR 2
#define OKL_VERSION_PATCH 0

/* One number that orders releases: 1.2.3 is 1002003. */
#define OKL_VERSION (OKL_VERSION_MAJOR * 1000000 + OKL_VERSION_MINOR * 1000 + OKL_VERSION_PATCH)

#endif
