"""One of these fails, for the team `fix` to put right. Run them with: python3 -m unittest"""

import unittest

from prices import basket_total, line_total


class Prices(unittest.TestCase):
    def test_a_few_cost_the_full_price(self):
        self.assertEqual(line_total(200, 9), 1800)

    def test_ten_are_cheaper(self):
        self.assertEqual(line_total(200, 10), 1700)

    def test_a_basket_adds_its_lines(self):
        self.assertEqual(basket_total([(200, 1), (100, 20)]), 1900)
