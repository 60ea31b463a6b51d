# The report's page is compiled in.
$(BUILD)/objects/tracer/report/page.o: $(wildcard tracer/report/page/*)
