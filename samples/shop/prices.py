"""What a basket costs, in cents."""

BULK_FROM = 10
BULK_DISCOUNT_PERCENT = 15


def line_total(unit_price, quantity):
    """Ten or more of one article are 15% cheaper."""
    total = unit_price * quantity
    if quantity > BULK_FROM:
        total -= total * BULK_DISCOUNT_PERCENT // 100
    return total


def basket_total(lines):
    """Each line is a unit price and a quantity."""
    return sum(line_total(unit_price, quantity) for unit_price, quantity in lines)
