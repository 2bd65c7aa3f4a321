EXTRA_DIST += debian/changelog debian/control debian/copyright \
	debian/libshunt-common.install debian/libshunt-dev.install debian/libshunt0.install \
	debian/libshunt0.symbols debian/rules debian/shunt-plugin-cpu.install \
	debian/shunt-plugin-cuda.install debian/shunt-plugin-cuda.lintian-overrides \
	debian/shunt-plugin-onnx.install \
	debian/shunt-plugin-opencl.install debian/shunt-plugin-pte.install \
	debian/shunt-plugin-vulkan.install debian/shunt.install debian/source/format \
	debian/tests/command debian/tests/control debian/tests/development debian/tests/devices
