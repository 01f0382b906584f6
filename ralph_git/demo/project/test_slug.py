import unittest

from slug import slugify


class SlugTest(unittest.TestCase):
    def test_lower_case(self):
        self.assertEqual(slugify("Hello World"), "hello-world")

    def test_punctuation(self):
        self.assertEqual(slugify("Wait... what?"), "wait-what")

    def test_accents(self):
        self.assertEqual(slugify("Crème brûlée"), "creme-brulee")
