from amodalbench.data.schema import Dataset

some_scenes = Dataset.some_scenes
