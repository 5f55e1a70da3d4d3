"""The pytest plugin that plain pytest loads too: markers, the sample and seeds."""
