#ifndef SHUNT_TEST_TILES_H
#define SHUNT_TEST_TILES_H

/* How many copies of a problem it takes for the each_tile plugin to use every tile. */
enum { TILE_COPIES = 32 };

#endif
