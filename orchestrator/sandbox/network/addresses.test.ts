import { expect, test } from "vitest";
import { getLocalRanges, isPublicAddress } from "./addresses.ts";

// These tests only evaluate the rules; they send no packets.

const listAddressForms = (address) => [
  address,
  `::ffff:${address}`,
  `0:0:0:0:0:FFFF:${address}`,
  `64:ff9b::${address}`,
];

test.each(
  `0.0.0.0 10.0.0.1 10.255.255.255 100.64.0.0 100.100.100.200 127.0.0.1 127.255.0.9 168.63.129.16 169.254.0.1
   169.254.169.254 172.16.0.0 172.31.255.255 192.0.0.192 192.168.65.254 198.19.0.1 224.0.0.1 255.255.255.255`.split(
    /\s+/,
  ),
)("%s is forbidden in every form", (address) => {
  expect(listAddressForms(address).filter((form) => isPublicAddress(form, []))).toEqual([]);
});

test.each("9.255.255.255 11.0.0.0 100.128.0.0 169.255.0.0 172.15.255.255 172.32.0.0 223.255.255.255".split(" "))(
  "%s is public in every form",
  (address) => expect(listAddressForms(address).filter((form) => !isPublicAddress(form, []))).toEqual([]),
);

test.each(
  `:: ::1 ::10.0.0.1 ::ffff:7f00:1 ::ffff:0:a00:1 64:ff9b::1 64:ff9b:1::b00:1 2001::1 2002:a00:1:: fc00::1 fd00:ec2::254
   fe80::1 FE80::1%eth0 fec0::1 ff02::1 2a00::1%eth0 localhost 0x7f.1 2130706433 011.0.0.1`.split(/\s+/),
)("%s is forbidden", (address) => expect(isPublicAddress(address, [])).toBe(false));

test("the host's public addresses and their subnets are forbidden", () => {
  const local = getLocalRanges({
    eth0: [
      { address: "11.0.0.5", family: "IPv4", cidr: "11.0.0.5/24" },
      { address: "2a00:1:2:3::5", family: "IPv6", cidr: "2a00:1:2:3::5/64" },
    ],
    tunnel: [{ address: "12.0.0.5", family: "IPv4", cidr: "12.0.0.5/1" }],
  });
  const localAddresses = [...listAddressForms("11.0.0.5"), "11.0.0.6", "12.0.0.5", "2a00:1:2:3::5", "2a00:1:2:3::6"];
  const remoteAddresses = ["11.0.1.5", "13.0.0.5", "2a00:1:2:4::5"];
  expect([...localAddresses, ...remoteAddresses].filter((address) => isPublicAddress(address, local))).toEqual(
    remoteAddresses,
  );
});
