#pragma once

/* Shortens every absolute path in the text to its last name, in place. JSON stays valid. A path
   ends at a blank unless it stands in quotes or the blank is part of `home`, which may be NULL. */
void scrub_paths(char *text, const char *home);
