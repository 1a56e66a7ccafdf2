import pytest

from flightrec.errors import FlightrecError
from flightrec.intel.devices import generation_name, generation_of, parse_generation


def test_devices_have_their_generations():
    expected = {
        0x3577: 20,
        # G965 and G33, like Haswell and Broxton, share the first byte.
        0x29A2: 40,
        0x29B2: 30,
        0x0A16: 75,
        0x0A84: 90,
        0x2A42: 45,
        0x0046: 50,
        0x0126: 60,
        0x0F31: 70,
        0x22B3: 80,
        0x5A52: 100,
        0x4E71: 110,
        0xA7AD: 120,
        0x56BF: 125,
        0x7D55: 125,
        0xB640: 125,
        0xE20B: 200,
        0xD745: 300,
        0xD754: 350,
    }

    assert {pci_id: generation_of(pci_id) for pci_id in expected} == expected


def test_an_unknown_device_does_not_take_after_its_neighbours():
    assert {generation_of(n) for n in (0, 0x1914, 0x56A7, 0xD744, 0x19A49, -1)} == {None}


def test_every_generation_parses_from_its_name():
    generations = {generation_of(pci_id) for pci_id in range(1 << 16)} - {None}

    assert {parse_generation(generation_name(n)) for n in generations} == generations
    assert [generation_name(n) for n in (90, 125, 200)] == ["9", "12.5", "20"]


@pytest.mark.parametrize("text", ["12", "12.0", "Gen12", "0x9a49", "9A49", "8086:9a49"])
def test_ways_to_give_a_generation(text):
    assert parse_generation(text) == 120


@pytest.mark.parametrize("text", ["", "13", "125", "9.5", "-9", "skylake", "0x1234", "1002:9a49"])
def test_a_wrong_generation_lists_the_right_ones(text):
    with pytest.raises(FlightrecError) as raised:
        parse_generation(text)

    assert repr(text) in raised.value.cause
    assert "7.5, 8, 9" in raised.value.remedy
