libcore_la_SOURCES += core/graph/build.h core/graph/copy.h core/graph/dim.h core/graph/graph.h \
	core/graph/op-table.h core/graph/shape.h
